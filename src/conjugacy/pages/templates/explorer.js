function readable(value) {
  return Number.isNaN(value) ? "–" : String(Number(value.toPrecision(3))).replaceAll("-", "−");
}

function startExplorer({priors, sizes}, estimators, measures) {
  const root = document.getElementById("explorer");
  const control = name => root.querySelector(`[name=${name}]`);
  const decode = text => new Float64Array(Uint8Array.from(atob(text), c => c.charCodeAt(0)).buffer);
  const values = priors.map(prior => decode(prior.values));

  // A slider moves over places in a list, and shows and speaks the value at its place.
  function fitSliders(prior) {
    const labels = {n: sizes.map(String), strength: prior.strengths, theta: prior.theta_labels};
    for (const [name, own] of Object.entries(labels)) {
      const slider = control(name);
      slider.max = own.length - 1;
      slider.disabled = own.length === 1;
      slider.setAttribute("aria-valuetext", own[slider.value]);
      slider.previousElementSibling.textContent = own[slider.value];
    }
  }

  function choosePrior() {
    const prior = priors[control("prior").selectedIndex];
    fitSliders(prior);
    control("theta").value = prior.start;
    show();
  }

  function show() {
    const place = control("prior").selectedIndex;
    const prior = priors[place];
    fitSliders(prior);
    const [n, strength, theta] = ["n", "strength", "theta"].map(name => +control(name).value);
    root.querySelector(".prior-name").textContent = prior.names[strength];

    const alongTheta = {x: prior.thetas};
    const alongN = {x: sizes};
    const readout = root.querySelectorAll(".readout td.number");
    for (let estimator = 0; estimator < estimators; estimator++) {
      for (let measure = 0; measure < measures; measure++) {
        const series = estimator * measures + measure;
        const curve = size => (strength * sizes.length + size) * estimators * measures + series;
        const at = (size, point) => values[place][curve(size) * prior.thetas.length + point];
        alongTheta[`c${estimator}_${measure}`] = prior.thetas.map((_, point) => at(n, point));
        alongN[`c${estimator}_${measure}`] = sizes.map((_, size) => at(size, theta));
        readout[series].textContent = readable(at(n, theta));
      }
    }
    draw("theta", alongTheta, prior.thetas[theta]);
    draw("n", alongN, sizes[n]);
  }

  function draw(axis, columns, position) {
    const model = name => Bokeh.documents[0]?.get_model_by_name(name);
    if (model(`along_${axis}`)) {
      model(`along_${axis}`).data = columns;
      model(`${axis}_mark`).location = position;
    }
  }

  function showOnceBokehHasLoaded() {
    Bokeh.documents.length ? show() : setTimeout(showOnceBokehHasLoaded, 20);
  }

  // Bokeh does not draw again for paper, so the style sheet scales what it drew on the screen.
  function noteDrawnWidths() {
    for (const plot of root.querySelectorAll(".plots > div")) {
      plot.style.setProperty("--drawn-width", plot.offsetWidth);
    }
  }

  control("prior").addEventListener("change", choosePrior);
  root.querySelectorAll("input").forEach(slider => slider.addEventListener("input", show));
  addEventListener("beforeprint", noteDrawnWidths);
  // After Back, the browser restores the controls with no event of theirs, and before this one.
  // Until then the sliders have room for any prior, so that no restored place is cut short.
  addEventListener("pageshow", showOnceBokehHasLoaded);
}
