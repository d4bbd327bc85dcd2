"""What opens the files of earlier releases. Nothing else knows of their formats."""
