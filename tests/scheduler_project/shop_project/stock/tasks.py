from celery import shared_task
from django.urls import reverse

from .models import Count


@shared_task
def count(aisle, shelf="top"):
    Count.objects.create(shelf=f"{aisle} {shelf}")
    return reverse("admin:index")
