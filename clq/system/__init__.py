"""What depends on the operating system and the installation: processes, forks, files, memory and tools."""
