import { heading } from "./heading.js";

export default heading("A bowline holds in any weather.");
