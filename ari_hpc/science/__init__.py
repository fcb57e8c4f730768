"""What a model is asked outside a node's loop: directions and judgements."""
