"""One pass over a machine pool: review what is there, choose what to disrupt and launch, and list the steps."""
