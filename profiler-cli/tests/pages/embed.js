// For tests to call.
window.wait = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Shows another page in a frame: for so long, if a time is given.
window.embed = async (url, milliseconds) => {
  const frame = Object.assign(document.createElement("iframe"), { src: url, width: 750, height: 550 });
  await new Promise((resolve) => {
    frame.addEventListener("load", resolve);
    document.documentElement.append(frame);
  });
  if (milliseconds) {
    await window.wait(milliseconds);
    frame.remove();
  }
};
