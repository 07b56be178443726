"""What Agenda's processes probe, measure and trace. The means are in `health`."""
