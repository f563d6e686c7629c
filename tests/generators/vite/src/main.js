import "./main.css";
import { heading } from "./heading.js";

const routes = {
  "#/tides": () => import("./tides.js"),
  "#/knots": () => import("./knots.js"),
};
const links = '<a id="tides" href="#/tides">Tides</a> <a id="knots" href="#/knots">Knots</a>';

async function show() {
  const app = document.querySelector("#app");
  app.innerHTML = "";
  const route = routes[location.hash];
  app.innerHTML = (route ? (await route()).default : heading("Welcome to the harbour.")) + links;
}

addEventListener("hashchange", show);
show();
