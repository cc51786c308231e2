"""What a Workflow v2 document is: its values, its models and its pin."""
