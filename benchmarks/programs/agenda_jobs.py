from stamping import stamp

from scheduler_project import job


@job("stamp")
def stamp_job(ctx):
    stamp(ctx.job)


@job("stamp_slot")
def stamp_slot(ctx):
    stamp(f"{ctx.job}@{ctx.scheduled_at.timestamp()}")
