from elevon.tasks import register

register()
