"""The flows, the services that they run on, and the command line."""
