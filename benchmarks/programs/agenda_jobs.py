import time

from stamping import stamp

from scheduler_project import job


@job("stamp")
def stamp_job(ctx):
    stamp(ctx.job)


@job("stamp_and_wait")
def stamp_and_wait(ctx, seconds):
    stamp(ctx.job)
    time.sleep(seconds)


@job("stamp_slot")
def stamp_slot(ctx):
    stamp(f"{ctx.job}@{ctx.scheduled_at.timestamp()}")


@job("stamp_as")
def stamp_as(ctx, name):
    stamp(name)
