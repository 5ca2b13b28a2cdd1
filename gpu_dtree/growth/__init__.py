"""The controller that grows trees a level at a time, on either backend."""
