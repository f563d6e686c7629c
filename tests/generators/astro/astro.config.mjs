import starlight from "@astrojs/starlight";

export default {
  site: "https://site.example",
  integrations: [starlight({ title: "Harbour manual" })],
};
