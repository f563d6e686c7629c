import "./tides.css";
import { heading } from "./heading.js";

export default heading("The tide turns twice a day.");
