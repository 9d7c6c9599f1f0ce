"""One small interface over every kind of device. A device never sees a Buffer."""
