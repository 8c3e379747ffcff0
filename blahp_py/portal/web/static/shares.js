// The share editor. When one share moves, those that are not fixed make up for it, so that all add up to 100.
// Without this script the numbers can still be typed, and the service checks their sum.
"use strict";

const WHOLE = 100;

const sum = numbers => numbers.reduce((a, b) => a + b, 0);

// In whole numbers. What rounding leaves over goes to the largest remainders.
function divide(amount, weights) {
  const used = sum(weights) > 0 ? weights : weights.map(() => 1);
  const exact = used.map(weight => amount * weight / sum(used));
  const parts = exact.map(Math.floor);
  const byRemainder = [...parts.keys()].sort((a, b) => (exact[b] - parts[b]) - (exact[a] - parts[a]));
  for (const index of byRemainder.slice(0, amount - sum(parts))) parts[index] += 1;
  return parts;
}

class Share {
  constructor(row) {
    [this.slider, this.number, this.fix] = row.querySelectorAll("input");
    this.value = Number(this.slider.value);
    // The others keep their proportions however far one is dragged, so rounding must not feed back into them.
    this.weight = this.value;
  }

  show(value, typedInto = null) {
    this.value = value;
    for (const input of [this.slider, this.number]) {
      if (input !== typedInto) input.value = value;
    }
  }
}

class Division {
  constructor(form) {
    this.shares = [...form.querySelectorAll(".share")].map(row => new Share(row));
    this.total = form.querySelector("output");
    this.lastMoved = null;
    for (const share of this.shares) this.listenTo(share);
    this.showTotal();
  }

  listenTo(share) {
    share.slider.addEventListener("input", () => this.move(share, share.slider.value));
    // A half-typed number is left as it is, and is put right when it is finished.
    share.number.addEventListener("input", () => this.move(share, share.number.value, share.number));
    share.number.addEventListener("change", () => share.show(share.value));
    share.fix.addEventListener("change", () => {
      share.slider.disabled = share.number.readOnly = share.fix.checked;
      this.lastMoved = null;
    });
  }

  move(share, text, typedInto = null) {
    if (text === "") return;
    if (share !== this.lastMoved) this.shares.forEach(each => { each.weight = each.value; });
    this.lastMoved = share;
    const others = this.shares.filter(each => each !== share);
    const free = others.filter(each => !each.fix.checked);
    const room = Math.max(WHOLE - sum(others.filter(each => each.fix.checked).map(each => each.value)), 0);
    const asked = Math.min(Math.max(Math.round(Number(text)), 0), room);
    share.show(free.length ? asked : room, typedInto);
    divide(room - share.value, free.map(each => each.weight)).forEach((part, index) => free[index].show(part));
    this.showTotal();
  }

  showTotal() {
    this.total.value = sum(this.shares.map(each => each.value));
  }
}

document.querySelectorAll("form.division").forEach(form => new Division(form));
