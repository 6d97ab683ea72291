/** Prints a CPU profile's hottest functions. Usage: node --import tsx bench/top.ts FILE.cpuprofile [LINES] */
import { profileText } from './harness/profile.ts';

const [file, lines = '40'] = process.argv.slice(2);
if (file === undefined) throw new Error('Name a .cpuprofile file.');
console.log(profileText(file, Number(lines)));
