"""What pictures show, ready to draw. The Matplotlib figures and the HTML page both start from here."""
