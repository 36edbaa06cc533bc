// What these scripts use of Node, which has its types in a package that CI lacks.

declare module "node:*";
declare const process: any;
declare const Buffer: any;
