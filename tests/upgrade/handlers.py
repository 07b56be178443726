"""The code of the installation that is kept."""

from scheduler_project import job


@job("books.close")
def close(ctx, account):
    ctx.progress(0.5, "half way")
    ctx.log.info("closed %s", account)


@job("books.yearly", cron="0 6 1 1 *", timezone="America/Sao_Paulo")
def yearly(ctx):
    ctx.log.info("a new year")
