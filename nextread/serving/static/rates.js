// The worker's own rules for a click-through that rests on too little.

import { percent } from "./dom.js";

export const FEWEST_SHOWN = 100, STEADY_CLICKS = 20;

// A ~ marks a rate that is mostly chance.
export function rateInWords(clicks, shown) {
  return shown < FEWEST_SHOWN ? "–" : `${clicks < STEADY_CLICKS ? "~" : ""}${percent(clicks / shown)}`;
}
