from runner.release.settings.fields import Identifier, Section, Url


class CloudflareConfig(Section):
    zone: Identifier
    api: Url = "https://api.cloudflare.com/client/v4"
