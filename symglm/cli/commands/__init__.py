"""The commands, by topic. Importing a module adds its commands to the application; nothing else lists them.

A module reaches the library as `sg.name`, or imports it inside a function, so that `--help` stays quick.
"""
