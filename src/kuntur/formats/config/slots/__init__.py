"""What the configuration says of resources and slots. Nothing here asks the hardware."""
