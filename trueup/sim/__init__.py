"""Cloud simulators that speak the real wire protocols over loopback HTTPS."""
