mod conformance;
mod fakes;
mod outside;
mod pausing;
mod rig;
mod stripe;
mod toss;
mod trial;
