-- An entity that a Verilog module instantiates.
library ieee;
use ieee.std_logic_1164.all;

entity Invert is
  port (value : in std_logic_vector(7 downto 0); inverted : out std_logic_vector(7 downto 0));
end entity;

architecture rtl of Invert is
begin
  inverted <= not value;
end architecture;
