export const heading = (text) => `<h1>${text}</h1>`;
