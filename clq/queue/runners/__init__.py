"""What takes commands from the scheduler to the devices, and their buffers with them."""
