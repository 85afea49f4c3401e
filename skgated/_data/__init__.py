"""From the columns and labels that users pass to the batches that models see."""
