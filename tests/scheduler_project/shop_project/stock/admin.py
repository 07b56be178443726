from django.contrib import admin

from .models import Clerk, Count

admin.site.register([Clerk, Count])
