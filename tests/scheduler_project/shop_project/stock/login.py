from django.contrib.auth.backends import ModelBackend


class ClerksOnly(ModelBackend):
    def user_can_authenticate(self, user):
        return user.email.endswith("@shop.example")
