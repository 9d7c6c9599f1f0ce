"""What depends on the operating system and the installation: processes, files and tools."""
