from django.urls import include, path
from django.views.generic import RedirectView

from scheduler_project.console.site import site

urlpatterns = [
    path("api/v1/", include("scheduler_project.api.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", site.urls),
]
