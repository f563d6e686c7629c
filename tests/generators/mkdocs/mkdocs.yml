site_name: Harbour manual
site_url: https://site.example/
theme:
  name: material
  font: false
markdown_extensions:
  - toc:
      permalink: true
