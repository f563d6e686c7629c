export default {
  title: "Harbour manual",
  sitemap: { hostname: "https://site.example" },
  vite: { build: { assetsInlineLimit: 0 } },
  themeConfig: {
    sidebar: [
      { text: "Tides", link: "/guide/tides" },
      { text: "Knots", link: "/guide/knots" },
    ],
  },
};
