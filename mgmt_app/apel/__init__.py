"""The history as the messages that APEL's repository takes."""
