"""Runs Node in lock-step with the kernel, and mirrors objects between Python and JavaScript."""
