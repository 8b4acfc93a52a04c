"""What a deploy would change, as the server predicts it; the guards; and the rights that it takes."""
