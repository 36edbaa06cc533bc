// The part of noVNC that the frame uses.

export default class RFB {
  constructor(target: Element, channel: object);
  viewOnly: boolean;
  scaleViewport: boolean;
  focusOnClick: boolean;
  focus(): void;
}
