from django.urls import include, path
from django.views.generic import RedirectView

from scheduler_project.console import error_pages
from scheduler_project.console.site import site

handler403, handler404, handler500 = error_pages.forbidden, error_pages.not_found, error_pages.server_error

urlpatterns = [
    path("api/v1/", include("scheduler_project.api.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", site.urls),
]
