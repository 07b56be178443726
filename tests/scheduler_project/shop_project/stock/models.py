from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models


class Clerk(AbstractBaseUser, PermissionsMixin):
    """Has no username, no names and no `is_active` column."""

    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)

    objects = BaseUserManager()

    USERNAME_FIELD = "email"


class Count(models.Model):
    shelf = models.TextField()

    def __str__(self):
        return self.shelf
