"""Chores that any server does for the cluster: lost runs, overdue rows and old history."""
