"""What is shown and saved of a result: tables, figures, the HTML page and the methods paragraph."""
