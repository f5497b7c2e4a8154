"""What a class on backbone features learns besides its part model, which the trainer learns."""
