"""What nodes remember. The files in the checkpoint are the truth; Letta only indexes them."""
