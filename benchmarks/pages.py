def time_all(bench, agenda):
    pass
