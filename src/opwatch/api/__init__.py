"""What `import opwatch` offers. Each function here turns its arguments into one call of the layers below."""
