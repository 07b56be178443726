"""From trouble to a message. Watching turns what it finds into incidents, and those into the outbox's
deliveries, in one transaction. Sending empties the outbox, with no transaction open.

What is for a shared rule waits in between, to be grouped with the same news of other companies."""
