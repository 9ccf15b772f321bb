"""The paper's recipe: fine-tuning BAGEL, whole or with LoRA."""
