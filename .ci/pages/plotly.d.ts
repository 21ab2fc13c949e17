declare const Plotly: { react(id: string, traces: object[], layout: object, config: object): void };
