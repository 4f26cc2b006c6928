"""What a run sets up around Duta, and the faults that it brings about there."""
